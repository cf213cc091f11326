"""The error budget: an account for each limit, and the threshold that the account allows."""

"""The learner's host: the steward on Kafka, inside `votary serve --kafka`."""

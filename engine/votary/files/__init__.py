"""Reading the files that people have, and writing the ones that they ask for."""

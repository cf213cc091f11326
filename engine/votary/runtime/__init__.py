"""The three drivers of the one core: in memory, on a SQLite journal, and on Kafka."""

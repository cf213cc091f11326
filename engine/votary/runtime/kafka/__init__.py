"""The Kafka driver: topics, clients, the Faust worker and the host of the learner."""

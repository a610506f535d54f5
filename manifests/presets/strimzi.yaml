# Deletes: nothing until a namespace is deleted. Then its topics, users and connectors first, while
# the brokers and the operators that the Kafka object owns still run, and then the rest of Strimzi's kinds.
apiVersion: orderly.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: strimzi
spec:
  waves:
    - - {group: kafka.strimzi.io, kind: KafkaTopic}
      - {group: kafka.strimzi.io, kind: KafkaUser}
      - {group: kafka.strimzi.io, kind: KafkaConnector}
    - - {group: kafka.strimzi.io, kind: '*'}

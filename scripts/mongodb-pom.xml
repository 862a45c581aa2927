<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of Kafka Connect and Debezium's connector for MongoDB, for tests. Nothing is built from this file. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>vkconf</groupId>
  <artifactId>test-mongodb</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <dependencies>
    <!-- This version of Debezium does not run on Connect 4.4. -->
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-runtime</artifactId>
      <version>4.1.1</version>
    </dependency>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-mongodb</artifactId>
      <version>3.6.1.Final</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>

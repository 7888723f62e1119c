<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>lockbroker.tests</groupId>
    <artifactId>spring-boot-4</artifactId>
    <version>0</version>
  </parent>
  <artifactId>spring-boot-3</artifactId>
  <packaging>pom</packaging>

  <properties>
    <boot.version>3.5.16</boot.version>
    <cloud.version>4.3.0</cloud.version>
  </properties>
</project>

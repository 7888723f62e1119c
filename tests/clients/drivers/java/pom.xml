<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>lockbroker.tests</groupId>
  <artifactId>java-tests</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <description>Builds or fetches, in one run of Maven, all the jars that the tests need</description>

  <modules>
    <module>../../../../client/java</module>
    <module>../../../../client/java/shaded</module>
    <module>../../../../client/java/spring</module>
    <module>../../../../client/java/examples/shop</module>
    <module>../spring</module>
    <module>../spring/boot3</module>
    <module>../../../interop/java</module>
  </modules>

  <dependencies>
    <dependency>
      <groupId>org.junit.platform</groupId>
      <artifactId>junit-platform-console-standalone</artifactId>
      <version>6.1.3</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <configLocation>../../../../client/java/checkstyle.xml</configLocation>
          <sourceDirectories>
            <sourceDirectory>../../../../client/java/src</sourceDirectory>
            <sourceDirectory>../../../../client/java/spring/src</sourceDirectory>
            <sourceDirectory>../../../../client/java/examples/shop/src</sourceDirectory>
            <sourceDirectory>../spring</sourceDirectory>
            <sourceDirectory>../../../interop/java</sourceDirectory>
            <sourceDirectory>../../../interop/porting</sourceDirectory>
            <sourceDirectory>.</sourceDirectory>
          </sourceDirectories>
        </configuration>
        <dependencies>
          <dependency>
            <groupId>com.puppycrawl.tools</groupId>
            <artifactId>checkstyle</artifactId>
            <version>12.3.1</version>
          </dependency>
        </dependencies>
      </plugin>
    </plugins>
  </build>
</project>

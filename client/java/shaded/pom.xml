<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 http://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <groupId>lockbroker</groupId>
  <artifactId>lockbroker-client-shaded</artifactId>
  <version>0.2.0</version>
  <description>lockbroker-client with a private gRPC and Protobuf, and no dependencies</description>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <dependencies>
    <dependency>
      <groupId>lockbroker</groupId>
      <artifactId>lockbroker-client</artifactId>
      <version>${project.version}</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
        <version>3.6.0</version>
        <configuration>
          <dependencyReducedPomLocation>${project.build.directory}/pom.xml</dependencyReducedPomLocation>
          <artifactSet>
            <includes>
              <include>lockbroker:*</include>
              <include>io.grpc:*</include>
              <include>io.perfmark:*</include>
              <include>com.google.code.gson:*</include>
              <include>com.google.guava:*</include>
              <include>com.google.protobuf:*</include>
            </includes>
          </artifactSet>
          <filters>
            <filter>
              <artifact>*:*</artifact>
              <excludes>
                <!-- Netty's native libraries answer only to their own names. The JDK does TLS. -->
                <exclude>META-INF/native*/**</exclude>
                <exclude>META-INF/services/reactor.*</exclude>
                <exclude>**/module-info.class</exclude>
                <exclude>**/*.proto</exclude>
              </excludes>
            </filter>
          </filters>
          <relocations>
            <relocation>
              <pattern>io.grpc</pattern>
              <shadedPattern>lockbroker.shaded.io.grpc</shadedPattern>
            </relocation>
            <relocation>
              <pattern>io.perfmark</pattern>
              <shadedPattern>lockbroker.shaded.io.perfmark</shadedPattern>
            </relocation>
            <relocation>
              <pattern>com.google</pattern>
              <shadedPattern>lockbroker.shaded.com.google</shadedPattern>
            </relocation>
            <relocation>
              <pattern>lockbroker.v1</pattern>
              <shadedPattern>lockbroker.shaded.v1</shadedPattern>
              <excludes>
                <!-- These are the services' names on the wire, not classes. -->
                <exclude>lockbroker.v1.Admin</exclude>
                <exclude>lockbroker.v1.Broker</exclude>
              </excludes>
            </relocation>
          </relocations>
          <transformers>
            <transformer implementation="org.apache.maven.plugins.shade.resource.ServicesResourceTransformer"/>
          </transformers>
        </configuration>
        <executions>
          <execution>
            <goals>
              <goal>shade</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>

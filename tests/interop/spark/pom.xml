<!-- Delta's jars for the Spark suite. Spark's own come with pyspark. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>lakebed</groupId>
  <artifactId>spark-suite</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>io.delta</groupId>
      <artifactId>delta-spark_4.3_2.13</artifactId>
      <version>4.5.0</version>
    </dependency>
  </dependencies>
</project>

# shellcheck shell=bash
# expect: AppTest > doubles PASSED
mkdir -p dep/src/main/java src/test/java
echo "include 'dep'" >settings.gradle
cat >build.gradle <<'END'
allprojects { apply plugin: 'java' }
repositories { maven { url 'file:///usr/share/maven-repo' } }
dependencies {
  implementation project(':dep')
  testImplementation 'junit:junit:4.x'
}
test.testLogging.events 'passed'
END
echo 'public class Twice { public static int of(int n) { return 2 * n; } }' >dep/src/main/java/Twice.java
cat >src/test/java/AppTest.java <<'END'
public class AppTest {
  @org.junit.Test public void doubles() { org.junit.Assert.assertEquals(42, Twice.of(21)); }
}
END
gradle --offline --console plain build

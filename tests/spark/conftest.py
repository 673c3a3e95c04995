"""One small Spark session for the whole run, on loopback."""

import subprocess
from pathlib import Path

import pyspark
import pytest

from connectors.spark.session import session

ROOT = Path(__file__).parents[2]
SMALL = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "UTC",
    # The optimising compiler, and code generated for a few rows, cost more than they save.
    "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
    "spark.executor.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
    "spark.sql.codegen.wholeStage": "false",
}


@pytest.fixture(scope="session")
def small_spark():
    """Spark's settings. Maven fetches its Kafka source, as it does the broker."""
    jars = ROOT / ".tools" / f"spark-kafka-{pyspark.__version__}"
    if not jars.exists():
        partial = jars.with_name(f"{jars.name}.partial")
        subprocess.run(
            [
                *("mvn", "--quiet", "--batch-mode", "--file", Path(__file__).with_name("pom.xml")),
                "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
                f"-DoutputDirectory={partial}",
                f"-Dspark.version={pyspark.__version__}",
            ],
            check=True,
        )
        partial.rename(jars)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("PYTHONPATH", str(ROOT))
        yield SMALL | {"spark.jars": ",".join(map(str, sorted(jars.glob("*.jar"))))}


@pytest.fixture(scope="session")
def spark(small_spark):
    with session(small_spark | {"spark.master": "local[2]"}) as started:
        yield started

"""Learn and score on Apache Spark. It needs the extra `spark`, and Java."""

from connectors.errors import import_extra

import_extra("pyspark", "spark")

from connectors.spark.frames import learn, score  # noqa: E402

__all__ = ["learn", "score"]

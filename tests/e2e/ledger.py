"""Runs ledger.c."""

from harness import SHORT_SESSION


def start_ledger(pipeline, **settings):
    name = pipeline.name
    given = {"brokers": pipeline.brokers, "postgres": pipeline.postgres, "pipeline": name, "topic": name}
    given |= {"threads": 1, "checkpoint_interval": "20ms", "maintenance_interval": "1h"}
    given |= {"start_timeout": "60s"} | settings
    lines = [f"{setting}={value}" for setting, value in given.items()]
    return pipeline.launch("e2e_ledger", "\n".join(lines + [f"kafka.{it}" for it in SHORT_SESSION[1::2]]))

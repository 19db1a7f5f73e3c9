"""Create a process work pool: `python -m adcore.flows.pool NAME`. Prefect's own command has its server call out."""

import sys

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.workers.process import ProcessWorker

if __name__ == "__main__":
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client:
        client.create_work_pool(
            WorkPoolCreate(name=sys.argv[1], type="process", base_job_template=template), overwrite=True
        )

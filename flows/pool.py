"""Create a process work pool: `python -m adcore.flows.pool NAME`. Prefect's own command has its server call out.

A pool that exists is left as it is, with any pause or limit that an operator has given it.
"""

import sys
from contextlib import suppress

from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists
from prefect.workers.process import ProcessWorker

if __name__ == "__main__":
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_work_pool(WorkPoolCreate(name=sys.argv[1], type="process", base_job_template=template))

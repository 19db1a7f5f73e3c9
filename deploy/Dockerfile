# From the repository's root: docker build --file deploy/Dockerfile --tag adcore .
FROM python:3.11-slim

COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY adcore /src/adcore
COPY flows /src/flows
COPY tasks /src/tasks
COPY sql /src/sql
RUN pip install --no-cache-dir --constraint /src/constraints.txt "/src[dask]" && rm -r /src
COPY deploy/prefect.yaml /etc/adcore/prefect.yaml

RUN useradd --create-home --uid 10001 adcore && install -d -o adcore /var/lib/adcore
USER 10001
WORKDIR /var/lib/adcore
ENV PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1 \
    PREFECT_LOGGING_EXTRA_LOGGERS=adcore \
    NUMBA_CACHE_DIR=/var/lib/adcore/kernels
CMD ["adcore", "--help"]

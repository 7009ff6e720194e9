# Three images from one file: docker build -f docker/Dockerfile --target service|pipeline|trainer .
FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 NUMBA_CACHE_DIR=/work/numba HF_HOME=/work/huggingface MASKMILL_CACHE=/work
RUN useradd --uid 10001 --create-home maskmill && install -d -o maskmill -g maskmill /data /work
WORKDIR /src
COPY pyproject.toml README.md requirements.lock ./
COPY core core
COPY pipeline pipeline
COPY trainer trainer
COPY api api
COPY cli cli
ENTRYPOINT ["maskmill"]

FROM base AS service
RUN pip install --constraint requirements.lock ".[api,s3,gcp]"
USER maskmill
WORKDIR /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
CMD ["serve", "--host", "0.0.0.0", "--data-dir", "/data", "--no-worker"]

# A worker touches /work/alive whenever the service answers it.
FROM base AS pipeline
RUN pip install --constraint requirements.lock ".[pipeline,documents,s3,gcp,dask]"
USER maskmill
WORKDIR /work
HEALTHCHECK --interval=10s --start-period=30s CMD ["sh", "-c", "find /work/alive -mmin -2 | grep -q ."]
CMD ["worker", "--can", "prepare"]

# PyTorch's Linux wheel brings CUDA with it, and runs without a GPU too. torch.compile needs the compiler.
# It has the pipeline too, as a `run` job prepares its own data.
FROM base AS trainer
RUN apt-get update && apt-get install --yes --no-install-recommends g++ && rm -rf /var/lib/apt/lists/*
RUN pip install --constraint requirements.lock ".[trainer,pipeline,documents,s3,gcp]"
USER maskmill
WORKDIR /work
HEALTHCHECK --interval=10s --start-period=60s CMD ["sh", "-c", "find /work/alive -mmin -2 | grep -q ."]
CMD ["worker", "--can", "train"]

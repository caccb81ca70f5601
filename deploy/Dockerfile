# From the top of the repository: docker build -f deploy/Dockerfile -t inferwatch .
FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
# The console serves it as the runbooks.
COPY docs/runbooks.md docs/
COPY detectors detectors
COPY streams streams
COPY inferwatch inferwatch
RUN python -m venv /opt/inferwatch && /opt/inferwatch/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim
COPY --from=build /opt/inferwatch /opt/inferwatch
# /tmp is the only folder that must be writable.
ENV PATH=/opt/inferwatch/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
USER 10001:10001
ENTRYPOINT ["inferwatch"]
CMD ["--help"]

# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY requirements/image.txt ./
RUN python -m venv /opt/votary && /opt/votary/bin/pip install -r image.txt
COPY pyproject.toml README.md ./
COPY engine engine
COPY agents agents
RUN /opt/votary/bin/pip install --no-deps .

FROM python:3.11-slim
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home votary && install -d -o votary /data
COPY --from=build /opt/votary /opt/votary
ENV PATH=/opt/votary/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
EXPOSE 8000
CMD ["votary", "serve", "--data", "/data", "--host", "0.0.0.0"]

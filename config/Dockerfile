# From the repository's root: docker build --file config/Dockerfile --tag backscroll .
# For amd64 and arm64. Debian, because sqlite-vec has no wheel for Alpine on arm64.
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY requirements/dev.txt requirements/
COPY src src
# The pins are the versions that the tests ran on. As constraints, they install nothing themselves.
RUN python -m venv /opt/backscroll \
 && /opt/backscroll/bin/pip install --no-cache-dir --constraint requirements/dev.txt \
      ".[postgres,postgresql]"

FROM python:3.11-slim-bookworm
# true adds Tesseract, with Korean and English, for `files.ocr`.
ARG OCR=false
RUN if [ "$OCR" = true ]; then \
      apt-get update \
      && apt-get install --yes --no-install-recommends tesseract-ocr tesseract-ocr-kor \
      && rm -rf /var/lib/apt/lists/*; \
    fi
# Hermes' image uses this id too, so that `hermes install` can write to its profiles.
# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10000 --user-group --create-home backscroll \
 && install --directory --owner backscroll --group backscroll --mode 700 \
      /srv/backscroll /srv/backscroll/data
COPY --from=build /opt/backscroll /opt/backscroll
ENV PATH=/opt/backscroll/bin:$PATH
USER 10000:10000
WORKDIR /srv/backscroll
EXPOSE 8750
HEALTHCHECK CMD ["python", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8750, timeout=5); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["backscroll"]
CMD ["serve", "--host", "0.0.0.0"]

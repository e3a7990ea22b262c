# docker build -t toolfarm .
# docker run -p 8470:8470 -e TOOLFARM_TOKEN -v "$PWD/farm:/farm:ro" toolfarm
#
# BASE may be any image with Python 3.11 or newer and its venv module.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/toolfarm \
    && /opt/toolfarm/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM ${BASE}
COPY --from=build /opt/toolfarm /opt/toolfarm
RUN mkdir /farm /state && chown 10001:10001 /state
ENV PATH=/opt/toolfarm/bin:$PATH
USER 10001:10001
EXPOSE 8470
HEALTHCHECK --interval=15s --timeout=5s --start-period=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
# Flags after the image's name, such as --suite, are added to these.
ENTRYPOINT ["toolfarm", "serve", "/farm", "--host", "0.0.0.0", "--state-dir", "/state"]

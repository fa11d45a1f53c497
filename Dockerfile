FROM python:3.15-slim AS build
COPY requirements /source/requirements
RUN pip install --require-hashes -r /source/requirements/bootstrap.txt \
 && uv venv /opt/releasegate \
 && uv pip install --python /opt/releasegate --compile-bytecode --require-hashes -r /source/requirements/runtime.txt
COPY pyproject.toml README.md /source/
COPY operator /source/operator
RUN uv pip install --python /opt/releasegate --compile-bytecode --no-deps /source

FROM python:3.15-slim
# The image ships its standard library with no bytecode, which every Job would then compile anew.
RUN python -m compileall -q -x '/(test|tests|site-packages)/' /usr/local/lib/python3.15
COPY --from=build /opt/releasegate /opt/releasegate
# The uid has no passwd entry, so libraries must read the user name and the home directory from the environment.
# /tmp is the only writable directory in the operator's Pods and in Jobs.
ENV PATH=/opt/releasegate/bin:$PATH HOME=/tmp USER=releasegate
# A number, so that the kubelet can check runAsNonRoot. Any other non-root uid works too.
USER 65532:65532
ENTRYPOINT ["releasegate"]

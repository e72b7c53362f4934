# Use the image that you serve with: a result holds for the vLLM that it was measured on.
ARG VLLM_IMAGE=vllm/vllm-openai-rocm:latest
FROM ${VLLM_IMAGE}

# Such as "[ray,postgresql]".
ARG EXTRAS=""

# spectune runs the `vllm` command and never imports it. In an environment of its own, off PATH,
# it cannot change the image's vLLM, torch or any package that they use.
COPY . /opt/spectune/source
RUN python3 -m venv --without-pip /opt/spectune/venv \
    && python3 -m pip --python /opt/spectune/venv/bin/python install --no-cache-dir "/opt/spectune/source${EXTRAS}" \
    && ln -s /opt/spectune/venv/bin/spectune /usr/local/bin/spectune

WORKDIR /work
ENTRYPOINT ["spectune"]
CMD ["--help"]

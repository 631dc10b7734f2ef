# From the repository's root:  docker build -f deploy/Dockerfile -t gpuhmm .
# Then:  docker run --gpus all -v "$PWD":/data gpuhmm fit data.csv -o run.nc
FROM python:3.12-slim
# cuda12 for an NVIDIA driver before 580. The extra brings the CUDA toolkit, and the host the driver.
ARG CUDA=cuda13
COPY pyproject.toml README.md /source/
COPY gpuhmm /source/gpuhmm
COPY kernels /source/kernels
RUN pip install --no-cache-dir "/source[$CUDA,cluster,cloud]"
WORKDIR /data
ENTRYPOINT ["gpuhmm"]

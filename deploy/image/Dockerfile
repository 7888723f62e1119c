# From the top of the checkout: docker build -f deploy/image/Dockerfile -t lockbroker:0.2.0 .
FROM debian:12-slim AS build
WORKDIR /src
COPY deploy/build-packages.txt deploy/build-packages.txt
RUN apt-get update && \
    xargs -a deploy/build-packages.txt apt-get install -y --no-install-recommends ca-certificates
COPY . .
RUN cmake -S . -B /build -G Ninja -DCMAKE_INSTALL_PREFIX=/usr && \
    cmake --build /build --parallel "$(nproc)" --target lockbroker lockctl
RUN DESTDIR=/image cmake --install /build --component runtime --strip && \
    deploy/image/add-libraries.sh /image

# The two programs and what they load: no shell, and no package manager.
FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/bin
ENTRYPOINT ["lockbroker"]

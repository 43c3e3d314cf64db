# The CLI and the server, for CPUs. The project's checks neither build nor run this image.
#
#     docker build -f deploy/Dockerfile -t catamount .

FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/install-packages scripts/
RUN scripts/install-packages build
COPY . .
RUN cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
    && cmake --build build --target catamount \
    && install -s build/bin/catamount /usr/local/bin/

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libavif15 libcsv3 libcurl4 libfmt9 libgif7 libheif1 libhwloc15 libhwy1 libisal2 \
        libjpeg62-turbo libmicrohttpd12 libpng16-16 libprometheus-cpp-core1.0 libprotobuf32 \
        libspdlog1.10 libtiff6 libutf8proc2 libwebp7 libwebpdemux2 libxxhash0 libzip4 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local/bin/catamount /usr/local/bin/
USER 65534:65534
EXPOSE 5000
ENTRYPOINT ["catamount"]
CMD ["--help"]

# Build from the repository's root:
#   docker build -f examples/runnerd/deploy/Dockerfile -t runnerd .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /image/usr/local/bin/runnerd ./examples/runnerd \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && install -d -m 1777 /image/tmp

FROM scratch
COPY --from=build /image /
USER 65532:65532
WORKDIR /etc/runnerd
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/runnerd"]
CMD ["run"]

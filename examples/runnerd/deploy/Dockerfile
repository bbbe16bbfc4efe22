# Build from the repository's root:
#   docker build -f examples/runnerd/deploy/Dockerfile -t runnerd .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /runnerd ./examples/runnerd

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /runnerd /usr/local/bin/runnerd
USER 65532:65532
WORKDIR /etc/runnerd
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/runnerd"]
CMD ["run"]

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/joinery ./cmd/server \
    && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/joinery /joinery
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /tmp
USER 65532:65532
# Listening beyond loopback takes a token, such as JOINERY_ADMIN_TOKEN, or --insecure; that is left to whoever runs the image.
ENV JOINERY_LISTEN=0.0.0.0:8080 JOINERY_DATA=/data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["/joinery", "health"]
ENTRYPOINT ["/joinery"]

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
	go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /later ./cmd/later \
	&& mkdir -p /writable/data /writable/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /later /later
COPY --from=build --chown=65532:65532 /writable/ /
USER 65532:65532
# Listening beyond loopback needs LATER_TOKEN too.
ENV LATER_STORE=/data/later LATER_LISTEN=0.0.0.0:7070
VOLUME /data
EXPOSE 7070
ENTRYPOINT ["/later"]
CMD ["serve"]

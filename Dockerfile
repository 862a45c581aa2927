FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# .git comes too, for --version.
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /vkconf ./cmd/vkconf

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /vkconf /usr/bin/vkconf
ENTRYPOINT ["/usr/bin/vkconf"]
CMD ["launch"]

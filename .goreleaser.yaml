# Run by scripts/release, which sets VERSION.
version: 2
project_name: later

snapshot:
  version_template: "{{ .Env.VERSION }}"

builds:
  - main: ./cmd/later
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, linux_arm_7, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - name_template: "later_{{ .Version }}_{{ .Os }}_{{ .Arch }}{{ with .Arm }}v{{ . }}{{ end }}"
    wrap_in_directory: true
    files: [LICENSE, README.md, CHANGELOG.md, CONTRIBUTING.md, docs/*]
    format_overrides:
      - goos: windows
        formats: [zip]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    description: |-
      Durable, ordered, retrying relay for HTTP requests and mail
      Later stores each request on disk and sends it on, in order, until it succeeds.
    maintainer: The Later authors <later@later-queue.invalid>
    license: MIT
    section: net
    recommends: [ca-certificates]
    dependencies: [adduser, init-system-helpers]
    contents:
      - src: packaging/later.service
        dst: /usr/lib/systemd/system/later.service
        file_info: { mode: 0644 }
      - src: packaging/later.toml
        dst: /etc/later/later.toml
        type: config|noreplace
        file_info: { mode: 0640 }
      - src: LICENSE
        dst: /usr/share/doc/later/copyright
        file_info: { mode: 0644 }
      - src: docs
        dst: /usr/share/doc/later/docs
        type: tree
    scripts:
      postinstall: packaging/postinst
      preremove: packaging/prerm
      postremove: packaging/postrm

checksum:
  name_template: checksums.txt

changelog:
  disable: true

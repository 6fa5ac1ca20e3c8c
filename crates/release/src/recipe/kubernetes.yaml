# The recipe of a Kubernetes release. minors.yaml derives one for each minor from it.
# To build your own, edit a copy and pass it to `slipway release new --recipe`.
#
# A recipe must have the components kubernetes, etcd, containerd, runc, cni-plugins, coredns,
# catatonit, busybox and ca-certificates. Unused files of the component `libraries` are left out.
# A missing library, or a program of another architecture, fails the build.
#
# A component has:
#   files         Paths in bin/, cni/, lib/ or share/. A * in the file name takes every match.
#   links         More names for a file, in its folder.
#   endOfSupport  The last day of upstream's support, by version or series.
#   sources       Where to get it. They are tried in order.
#
# A source has one of upstream, conda, apt and image, and may have paths:
#   upstream      A `version` and `downloads`. A download has a `url`, with `sha256` by
#                 architecture, the address of `checksums`, or both. Addresses may use {version} and
#                 {arch}, and `checksums` also {url}. A download is a tarball, a .deb or a .conda,
#                 unless `file` gives its path in the release.
#   conda         A `version`, `packages` as hashes by SUBDIR/FILE, and optionally a `channel`,
#                 which is a name or a URL.
#   apt           `packages`, of which the first gives the version, and optionally `minimumVersion`.
#                 `withLibraries: true` takes the library packages among them and their
#                 dependencies. `suite` takes programs from another suite of Debian's, if they fit
#                 the release's glibc.
#   image         A `version`, and pull specs with digests in `from`. A file is taken from the last
#                 layer that has it, of the last image that has it.
#   paths         Where this source keeps a file or a folder, if not at the same path. A * matches
#                 within one name, a leading usr/ is ignored, and sbin/ counts as bin/. Several
#                 matches for a .crt file are joined.
#
# `bootImages` names what a cloud's new machines boot from, by architecture. For `aws` it has an
# `owner` and a `name` pattern, and for `vsphere` an OVA's `url` with its `sha256` or `checksums`.
format: 1
components:
- name: kubernetes
  files:
  - bin/kube-apiserver
  - bin/kube-controller-manager
  - bin/kube-scheduler
  - bin/kube-proxy
  - bin/kubelet
  - bin/kubectl
  endOfSupport:
    {"1.33": 2026-06-28, "1.34": 2026-10-27, "1.35": 2027-02-28, "1.36": 2027-06-28, "1.37": 2027-10-28}
  sources:
  - upstream:
      version: 1.37.4
      downloads:
      - file: bin/kube-apiserver
        url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kube-apiserver
        checksums: "{url}.sha256"
      - file: bin/kube-controller-manager
        url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kube-controller-manager
        checksums: "{url}.sha256"
      - file: bin/kube-scheduler
        url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kube-scheduler
        checksums: "{url}.sha256"
      - file: bin/kube-proxy
        url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kube-proxy
        checksums: "{url}.sha256"
      - file: bin/kubelet
        url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubelet
        checksums: "{url}.sha256"
      - file: bin/kubectl
        url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubectl
        checksums: "{url}.sha256"

- name: etcd
  # The pattern takes etcdctl, and etcdutl from 3.5 on.
  files: [bin/etcd, bin/etcd*tl]
  endOfSupport: {"3.4": 2026-06-01, "3.5": 2027-07-08}
  sources:
  - upstream:
      version: 3.7.1
      downloads:
      - url: https://github.com/etcd-io/etcd/releases/download/v{version}/etcd-v{version}-linux-{arch}.tar.gz
        checksums: https://github.com/etcd-io/etcd/releases/download/v{version}/SHA256SUMS
    paths: {bin: "etcd-v*"}

- name: containerd
  files: [bin/containerd, bin/containerd-shim-runc-v2, bin/ctr]
  endOfSupport:
    {"1.6": 2025-08-23, "1.7": 2026-09-30, "2.0": 2027-03-01, "2.1": 2026-07-03, "2.2": 2026-11-06, "2.3": 2028-04-30}
  sources:
  - upstream:
      version: 2.3.4
      downloads:
      - url: https://github.com/containerd/containerd/releases/download/v{version}/containerd-static-{version}-linux-{arch}.tar.gz
        checksums: "{url}.sha256sum"

- name: runc
  files: [bin/runc]
  sources:
  - upstream:
      version: 1.4.3
      downloads:
      - file: bin/runc
        url: https://github.com/opencontainers/runc/releases/download/v{version}/runc.{arch}
        sha256:
          amd64: f6ae8efc0fa40079e1475e97cbe9d1bd3f106a28d6af78a11d9f1bd565515e60
          arm64: 633301e2e32f8a5ad54031aab4901eb00308bec677dd15faa2751e8f9dab5ca4
          ppc64le: 9a10f813733a5bdf740e9513a210d817bec08cab6939913a25362e5c5915fbdc
  - conda:
      version: 1.4.1
      packages:
        linux-64/runc-1.4.1-hc050d84_0.conda: 6966bf948a415cb97c4858720245dfe7083d9ecbd3a5260671bb65f92c891250
  - apt: {packages: [runc], minimumVersion: "1.1"}

# conda-forge's runc needs 2.6, which Debian 12 and Ubuntu 24.04 lack.
- name: libseccomp
  files: [lib/libseccomp.so.2]
  sources:
  - conda:
      version: 2.6.0
      packages:
        linux-64/libseccomp-2.6.0-hb03c661_0.conda: 5702c323cc6e1b9327f4f2aad32269301a4189944cdc847ee3ac9d6f96694d24
  - apt: {packages: [libseccomp2]}
    paths: {lib: "lib/*"}

- name: cni-plugins
  files: [cni/ptp, cni/bridge, cni/host-local, cni/loopback, cni/portmap, cni/bandwidth]
  sources:
  - upstream:
      version: 1.9.1
      downloads:
      - url: https://github.com/containernetworking/plugins/releases/download/v{version}/cni-plugins-linux-{arch}-v{version}.tgz
        sha256:
          amd64: b98f74a0f8522f0a83867178729c1aa70f2158f90c45a2ca8fa791db1c76b303
          arm64: 56171987d3947707c3563db2f4001bccaf50fd63468611b9f3cbecb1375ee7ec
          ppc64le: 44b743ff6e4dc145eb4e5280e49eca182fcc586d8d52ab431d5904b66e5ca6f7
    paths: {cni: .}
  - conda:
      version: 1.3.0
      packages:
        linux-64/cni-plugins-1.3.0-ha8f183a_0.conda: 0bc7985c802700112d0e6de90bebf300518a7bf68d2767b5654ce7f90bc98245
    paths: {cni: lib/cni}
  - apt: {packages: [containernetworking-plugins], minimumVersion: "1.0"}
    paths: {cni: lib/cni}

- name: coredns
  files: [bin/coredns]
  sources:
  - upstream:
      version: 1.14.7
      downloads:
      - url: https://github.com/coredns/coredns/releases/download/v{version}/coredns_{version}_linux_{arch}.tgz
        checksums: "{url}.sha256"
    paths: {bin: .}
  - conda:
      version: 1.8.4
      packages:
        linux-64/coredns-1.8.4-ha8f183a_0.tar.bz2: c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e

- name: ca-certificates
  files: [share/ca-certificates.crt]
  sources:
  - conda:
      version: 2026.10.18
      packages:
        noarch/ca-certificates-2026.10.18-hbd8a1cb_0.conda: d65aa0c8990f34e1e86e6b505c8a149fea6cfbfcccef087a77c0bcb0b4fbe159
    paths: {share/ca-certificates.crt: ssl/cacert.pem}
  - apt: {packages: [ca-certificates]}
    paths: {share/ca-certificates.crt: "share/ca-certificates/mozilla/*.crt"}

- name: passt
  files: [bin/pasta]
  sources:
  - conda:
      version: 2025.06.11
      packages:
        linux-64/passt-2025_06_11.0293c6f-h9462f63_0.conda: 8f46bd0a2f60e71c7c0f14e60e0d2cff41170631a17342539e0bab9f418b4dac
  - apt: {packages: [passt]}

- name: catatonit
  files: [bin/catatonit]
  sources:
  - apt: {packages: [catatonit], minimumVersion: "0.1.7"}
  # Kubernetes' own pause program does the same job, and ignores catatonit's flag.
  - image:
      version: "3.10"
      from: ["registry.k8s.io/pause:3.10@sha256:ee6521f290b2168b6e0935a181d4cff9be1ac3f505666ef0e3c98fae8199917a"]
    paths: {bin/catatonit: pause}

- name: busybox
  files: [bin/busybox]
  links:
    bin/busybox: [awk, basename, cat, chmod, chown, chroot, cp, cut, date, dd, df, dirname, dmesg,
      du, echo, env, "false", find, free, grep, gzip, head, hostname, id, ip, kill, ln, ls, mkdir,
      mknod, mktemp, mount, mv, nc, netstat, nslookup, ping, printf, ps, pwd, readlink, rm, rmdir,
      sed, sh, sha256sum, sleep, sort, stat, sync, sysctl, tail, tar, tee, test, timeout, touch, tr,
      "true", umount, uname, uniq, wc, wget, which, xargs]
  sources:
  - apt: {packages: [busybox-static]}
  - image:
      version: 1.36.1
      from: ["registry.k8s.io/e2e-test-images/busybox:1.36.1-1@sha256:a9155b13325b2abef48e71de77bb8ac015412a566829f621d06bfae5c699b1b9"]

- name: nftables
  files: [bin/nft]
  sources:
  # kube-proxy's nftables mode needs this version.
  - apt: {packages: [nftables], minimumVersion: "1.0.1"}
  # kube-proxy's image is built on this one. It has Debian 12's packages.
  - image:
      version: 1.0.6
      from:
      - &network-tools registry.k8s.io/build-image/distroless-iptables:v0.8.7@sha256:cdac80d8683f9d8d3aa177383e3a5ab166df91d4e884199023d4a5b088f6015f

- name: iptables
  files: [bin/xtables-nft-multi, "lib/xtables/*.so"]
  links:
    bin/xtables-nft-multi: [iptables, iptables-save, iptables-restore, ip6tables, ip6tables-save,
      ip6tables-restore]
  sources:
  - apt: {packages: [iptables]}
    paths: {lib/xtables: "lib/*/xtables"}
  - image: {version: 1.8.9, from: [*network-tools]}
    paths: {lib/xtables: "lib/*/xtables"}

# For a node's /etc, where nft and iptables look up the names of protocols and ports.
- name: netbase
  files: [share/protocols, share/services]
  sources:
  - apt: {packages: [netbase]}
    paths: {share: etc}
  - image: {version: "6.4", from: [*network-tools]}
    paths: {share: etc}

# kubelet runs these three components' programs for block and file system volumes.
- name: util-linux
  files: [bin/losetup, bin/blkid, bin/blockdev, bin/fsck]
  sources:
  - apt: {packages: [util-linux, mount]}
  # The image of Kubernetes' SMB driver is a Debian 12 with all three.
  - image:
      version: 2.38.1
      from:
      - &disk-tools registry.k8s.io/sig-storage/smbplugin:v1.19.1@sha256:4e4a286490bb9d0f6de35a9486d117bb7ba8a352f1e7532420b7c9ac2c565087

- name: e2fsprogs
  files: [bin/mke2fs, bin/e2fsck, bin/resize2fs, bin/dumpe2fs]
  links:
    bin/mke2fs: [mkfs.ext2, mkfs.ext3, mkfs.ext4]
    bin/e2fsck: [fsck.ext2, fsck.ext3, fsck.ext4]
  sources:
  - apt: {packages: [e2fsprogs]}
  - image: {version: 1.47.0, from: [*disk-tools]}

- name: xfsprogs
  files: [bin/mkfs.xfs]
  sources:
  - apt: {packages: [xfsprogs]}
  - image: {version: 6.1.0, from: [*disk-tools]}

# Only those that a program needs go into the release.
- name: libraries
  files: ["lib/*.so*"]
  sources:
  - apt: {packages: [libc6, nftables, iptables, mount, e2fsprogs, xfsprogs], withLibraries: true}
    paths: {lib: "lib/*"}
  - image: {version: "2.36", from: [*network-tools, *disk-tools]}
    paths: {lib: "lib/*"}

# What machines that slipway creates boot from. Amazon's own images are in every region and partition.
bootImages:
  amd64:
    aws: {owner: amazon, name: "al2023-ami-2023.*-kernel-6.12-x86_64"}
    vsphere:
      url: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.ova
      checksums: https://cloud-images.ubuntu.com/releases/noble/release/SHA256SUMS
  arm64:
    aws: {owner: amazon, name: "al2023-ami-2023.*-kernel-6.12-arm64"}

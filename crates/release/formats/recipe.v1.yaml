# The required components of the first release's recipe, which users have copied.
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
  endOfSupport: {"1.34": 2026-10-27}
  sources:
  - upstream:
      version: 1.34.11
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
        sha256:
          amd64: 4777a226b2ba3c1d656254bcf3f7ad471bf210042f361094216e51ab4fa9b4b6
          arm64: f12879879481e9af46317c2c82a6dba7d59df78ed095e44e0399643df1c4c8ba
          ppc64le: d9f3b150ee713abac8bee0c58a575900a9743c45e6450c89965483c0f8824e6c
      - file: bin/kubectl
        url: https://dl.k8s.io/release/v{version}/bin/linux/{arch}/kubectl
        checksums: "{url}.sha256"
        sha256:
          amd64: 8efbb9435132a190920eb65a47a8c1ecf755ad85ab57a600c9bedbab460bb7a8
          arm64: 5b045a4712674c88a56fd98eef4285689738b7fbe8735e1b9ee3509521af5cb4
          ppc64le: 797d445374d1661e4585a142f878ac2d4cad838c143abc3e7d124c546d158333
  - conda:
      version: 1.34.3
      packages:
        linux-64/kubernetes-client-1.34.3-h6950dcc_0.conda: 1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e
        linux-64/kubernetes-node-1.34.3-h6950dcc_0.conda: d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16
        linux-64/kubernetes-server-1.34.3-h6950dcc_0.conda: 631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907

- name: etcd
  files: [bin/etcd]
  endOfSupport: {"3.4": 2026-06-01}
  sources:
  - upstream:
      version: 3.5.33
      downloads:
      - url: https://github.com/etcd-io/etcd/releases/download/v{version}/etcd-v{version}-linux-{arch}.tar.gz
        sha256:
          amd64: 5025b5b24d81a9616b6e284ccd439b9a3df055ef8fdcdc142af3ec8f6a3b3c95
          arm64: 0764c5c0acef155f4bfa0487791cc5776adef66315bf16ec0653883bfd463a90
          ppc64le: 5cb42e4533380e26c89497d898e016e8604a5f1a48bc2fb1d947194abf63842b
    paths: {bin: "etcd-v*"}
  # Before conda-forge, whose newest is an early 3.4.
  - apt: {packages: [etcd-server], minimumVersion: "3.4.16"}
  - conda:
      version: 3.4.16
      packages:
        linux-64/etcd-3.4.16-ha8f183a_0.tar.bz2: 0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4

- name: containerd
  files: [bin/containerd, bin/containerd-shim-runc-v2, bin/ctr]
  endOfSupport: {"1.6": 2025-08-23, "1.7": 2026-09-30}
  sources:
  - upstream:
      version: 1.7.34
      downloads:
      - url: https://github.com/containerd/containerd/releases/download/v{version}/containerd-static-{version}-linux-{arch}.tar.gz
        sha256:
          amd64: 8e244782bbbbe39b2213b961f0939974e88b33f68bed13c6b51f8b4c4ab8ca47
          arm64: 4aa54ecace7a22bc9e5dccbf06de7a0d8ad79db02fb04b348191802c8880cbc7
          ppc64le: f6ac8036d6fde9d1fab7ac78e2c38642939321064b2444edddbc6bc88606207e
  - apt: {packages: [containerd], minimumVersion: "1.6"}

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
      version: 1.12.1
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

- name: catatonit
  files: [bin/catatonit]
  sources:
  - apt: {packages: [catatonit], minimumVersion: "0.1.7"}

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

# How the recipe of each minor differs from kubernetes.yaml. The newest comes first.
# `upstream` has the versions to download, and `packages` the sources to try after that.
minors:
- upstream: {kubernetes: 1.37.4, etcd: 3.7.1, containerd: 2.3.4, coredns: 1.14.7}
- upstream: {kubernetes: 1.36.8, etcd: 3.6.14, containerd: 2.3.4, coredns: 1.14.2}
# 1.35 gets containerd 2.3 because 2.2, the newest that containerd lists for it, is out of support.
- upstream: {kubernetes: 1.35.12, etcd: 3.6.14, containerd: 2.3.4, coredns: 1.12.4}

- upstream: {kubernetes: 1.34.11, etcd: 3.5.33, containerd: 2.1.9, coredns: 1.12.1}
  packages:
    kubernetes:
    - conda:
        version: 1.34.3
        packages:
          linux-64/kubernetes-client-1.34.3-h6950dcc_0.conda: 1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e
          linux-64/kubernetes-node-1.34.3-h6950dcc_0.conda: d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16
          linux-64/kubernetes-server-1.34.3-h6950dcc_0.conda: 631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907
    etcd: &packaged-etcd
    - apt: {packages: [etcd-server, etcd-client], minimumVersion: "3.4.16"}
    - conda:
        version: 3.4.16
        packages:
          linux-64/etcd-3.4.16-ha8f183a_0.tar.bz2: 0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4
    containerd:
    - apt: {packages: [containerd], suite: sid, minimumVersion: "2.1"}
    - apt: {packages: [containerd], minimumVersion: "1.6"}

- upstream: {kubernetes: 1.33.13, etcd: 3.5.33, containerd: 1.7.34, coredns: 1.12.0}
  packages:
    kubernetes:
    - conda:
        version: 1.33.4
        packages:
          linux-64/kubernetes-client-1.33.4-hc050d84_0.conda: 70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1
          linux-64/kubernetes-node-1.33.4-hc050d84_0.conda: 9b18045f00f969cfd1691a7744bdd536e531c80b01178b73fadfc3fc181cb8aa
          linux-64/kubernetes-server-1.33.4-hc050d84_0.conda: a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9
    etcd: *packaged-etcd
    containerd:
    - apt: {packages: [containerd], minimumVersion: "1.6"}

# Hashes by program and version. A download that has none is checked against its publisher's checksum file.
sha256:
  kubelet 1.34.11:
    amd64: 4777a226b2ba3c1d656254bcf3f7ad471bf210042f361094216e51ab4fa9b4b6
    arm64: f12879879481e9af46317c2c82a6dba7d59df78ed095e44e0399643df1c4c8ba
    ppc64le: d9f3b150ee713abac8bee0c58a575900a9743c45e6450c89965483c0f8824e6c
  kubectl 1.34.11:
    amd64: 8efbb9435132a190920eb65a47a8c1ecf755ad85ab57a600c9bedbab460bb7a8
    arm64: 5b045a4712674c88a56fd98eef4285689738b7fbe8735e1b9ee3509521af5cb4
    ppc64le: 797d445374d1661e4585a142f878ac2d4cad838c143abc3e7d124c546d158333
  etcd 3.6.14:
    amd64: ffe840ff9295808e88cce2794a18a5ac87f12a5203c8314d0bf6aa119b41bac5
    arm64: fa1b80565ee6fc2df1ae6f57a508b221f3ecc7d591c317c581cd8281b0842b3e
    ppc64le: 1155c5eaff94906f138104f1df71d8c6c99e15ae24f50e5b7120bab25e5e2a1e
  etcd 3.5.33:
    amd64: 5025b5b24d81a9616b6e284ccd439b9a3df055ef8fdcdc142af3ec8f6a3b3c95
    arm64: 0764c5c0acef155f4bfa0487791cc5776adef66315bf16ec0653883bfd463a90
    ppc64le: 5cb42e4533380e26c89497d898e016e8604a5f1a48bc2fb1d947194abf63842b
  containerd 2.3.4:
    amd64: 1d0eccd52471ab75e8d4645b538f73dc635f905cd2be776366eb1036a0089595
    arm64: ad21f456a69bca9c183a8bde892a7576d5d09ae88b3e376a47bde4a886037ab3
    ppc64le: 7dff12fc66c914503eeca44f7fc2e9d3085eca05aea35a55d47e7696eca1aa37
  containerd 2.1.9:
    amd64: d52dec99dd13e63c6a24f292936c15f929ad826be1ce39d7a77a3d840b1a2299
    arm64: f0e77d2bd29c6a4a463c593b3e9e39ce31b830ff572aba98ea544aa3b8f08be7
    ppc64le: 79ce1a3b90106d75c17c1c398840c68b2a78e2ae70381d2cbb75fcb41a93eeea
  containerd 1.7.34:
    amd64: 8e244782bbbbe39b2213b961f0939974e88b33f68bed13c6b51f8b4c4ab8ca47
    arm64: 4aa54ecace7a22bc9e5dccbf06de7a0d8ad79db02fb04b348191802c8880cbc7
    ppc64le: f6ac8036d6fde9d1fab7ac78e2c38642939321064b2444edddbc6bc88606207e

apiVersion: v1
kind: Namespace
metadata: {name: openshift-local-storage}
---
# A disk maker acts as its node, which may already write events and annotate itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slipway:disk-maker"}
rules:
- {apiGroups: [local.storage.openshift.io], resources: [localvolumes, localvolumesets], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch, create, patch, delete]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slipway:disk-maker"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slipway:disk-maker"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
---
# What RBAC cannot say: a node may only offer its own disks, and withdraw those that are free.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: slipway-disk-maker}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [persistentvolumes], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  - {name: nodes, expression: "'system:nodes' in request.userInfo.groups"}
  validations:
  - message: a node may touch only its own volumes
    expression: >-
      [object, oldObject].all(it, it == null ||
      'system:node:' + it.metadata.?annotations['storage.slipway/node'].orValue('') == request.userInfo.username)
  - message: a node may offer only local disks, to no claim in particular
    expression: >-
      request.operation != 'CREATE' || has(object.spec.local) &&
      (object.spec.local.path.startsWith('/mnt/local-storage/') && !has(object.spec.claimRef)@OR_DIRECTORY@)
  - message: a node may offer a volume only to pods on that node, whose kubernetes.io/hostname label must be its name
    expression: >-
      request.operation != 'CREATE' || has(object.spec.nodeAffinity) &&
      object.spec.nodeAffinity.required.nodeSelectorTerms.all(term, term.?matchExpressions.orValue([]).exists(it,
      it.key == 'kubernetes.io/hostname' && it.operator == 'In' &&
      it.values.all(host, 'system:node:' + host == request.userInfo.username)))
  - message: a node may not change a volume's spec
    expression: request.operation != 'UPDATE' || object.spec == oldObject.spec
  - message: a node may not delete a bound volume
    expression: request.operation != 'DELETE' || oldObject.status.phase != 'Bound'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: slipway-disk-maker}
spec: {policyName: slipway-disk-maker, validationActions: [Deny]}
---
# The operator runs on control-plane nodes. It touches a volume only once its node is gone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "slipway:storage-operator"}
rules:
- {apiGroups: [local.storage.openshift.io], resources: [localvolumes, localvolumesets], verbs: [list, watch, patch]}
- {apiGroups: [local.storage.openshift.io], resources: [localvolumes/status, localvolumesets/status], verbs: [patch]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [list, watch, patch, delete]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "slipway:storage-operator"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "slipway:storage-operator"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "slipway:storage-operator"}

# Objects with the marks of format 1, as a server stored them. Clusters hold such objects for ever,
# so never regenerate or edit these. ${name} is the UID of the object whose name starts with it.
apiVersion: format.test/v1
kind: Widget
metadata:
  finalizers:
  - kubekin.dev/whole.account
  managedFields:
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:status': {'f:conditions': {'k:{"type":"Ready"}': {.: {}, 'f:lastTransitionTime': {},
            'f:observedGeneration': {}, 'f:reason': {}, 'f:status': {}, 'f:type': {}}}, 'f:note': {}}}
    manager: kubekin/whole/make
    operation: Apply
    subresource: status
    time: '2026-12-25T09:14:48Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:spec': {.: {}, 'f:size': {}}}
    manager: someone
    operation: Update
    time: '2026-12-25T09:14:46Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:metadata': {'f:finalizers': {.: {}, 'v:"kubekin.dev/whole.account"': {}}}}
    manager: kubekin/whole/account
    operation: Update
    time: '2026-12-25T09:14:47Z'
  name: first
  namespace: home
spec:
  size: 1
status:
  conditions:
  - lastTransitionTime: '2026-12-25T09:14:48Z'
    observedGeneration: 1
    reason: Made
    status: 'True'
    type: Ready
  note: own
---
apiVersion: format.test/v1
kind: Widget
metadata:
  finalizers:
  - kubekin.dev/whole.account
  managedFields:
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:spec': {.: {}, 'f:size': {}}}
    manager: someone
    operation: Update
    time: '2026-12-25T09:14:46Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:metadata': {'f:finalizers': {.: {}, 'v:"kubekin.dev/whole.account"': {}}}}
    manager: kubekin/whole/account
    operation: Update
    time: '2026-12-25T09:14:47Z'
  name: leaving
  namespace: home
spec:
  size: 1
---
apiVersion: format.test/v1
kind: Widget
metadata:
  finalizers:
  - kubekin.dev/whole.account
  - kubekin.dev/limited.a-name-that-goes-on-and-on-and-on-and-on-and-8115c821ad
  labels:
    shard: one
    tier: gold
  managedFields:
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:status': {'f:account': {}}}
    manager: kubekin/whole/account
    operation: Apply
    subresource: status
    time: '2026-12-25T09:14:47Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:metadata': {'f:labels': {.: {}, 'f:shard': {}, 'f:tier': {}}}, 'f:spec': {.: {},
        'f:size': {}}}
    manager: someone
    operation: Update
    time: '2026-12-25T09:14:46Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:metadata': {'f:finalizers': {.: {}, 'v:"kubekin.dev/whole.account"': {}}}}
    manager: kubekin/whole/account
    operation: Update
    time: '2026-12-25T09:14:47Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:metadata': {'f:finalizers': {'v:"kubekin.dev/limited.a-name-that-goes-on-and-on-and-on-and-on-and-8115c821ad"': {}}}}
    manager: kubekin/limited/a-name-that-goes-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-59a0ded384
    operation: Update
    time: '2026-12-25T09:14:49Z'
  name: second
  namespace: home
spec:
  size: 1
status:
  account: made
---
apiVersion: format.test/v1
kind: World
metadata:
  managedFields:
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:spec': {.: {}, 'f:size': {}}}
    manager: someone
    operation: Update
    time: '2026-12-25T09:14:46Z'
  name: world
spec:
  size: 1
---
apiVersion: format.test/v1
kind: Gadget
metadata:
  managedFields:
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:status': {'f:limited': {}}}
    manager: kubekin/limited/a-name-that-goes-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-b17116abdd/6d0c4bf125
    operation: Apply
    subresource: status
    time: '2026-12-25T09:14:49Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:spec': {.: {}, 'f:size': {}}}
    manager: someone
    operation: Update
    time: '2026-12-25T09:14:46Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:status': {.: {}, 'f:theirs': {}}}
    manager: someone
    operation: Update
    subresource: status
    time: '2026-12-25T09:14:46Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:status': {'f:conditions': {.: {}, 'k:{"type":"Seen"}': {.: {}, 'f:lastTransitionTime': {},
            'f:observedGeneration': {}, 'f:reason': {}, 'f:status': {}, 'f:type': {}}}, 'f:note': {},
        'f:parents': {}}}
    manager: kubekin/whole/make
    operation: Update
    subresource: status
    time: '2026-12-25T09:14:48Z'
  name: related
  namespace: home
spec:
  size: 1
status:
  conditions:
  - lastTransitionTime: '2026-12-25T09:14:48Z'
    observedGeneration: 1
    reason: Seen
    status: 'True'
    type: Seen
  limited: x
  note: x
  parents:
  - controllerName: example.com/theirs
  - controllerName: format.test/whole
  theirs: x
---
apiVersion: format.test/v1
kind: Rule
metadata:
  managedFields:
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:status': {.: {}, 'f:byPod': {}}}
    manager: kubekin/loading/load-status
    operation: Apply
    subresource: status
    time: '2026-12-25T09:14:49Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:spec': {.: {}, 'f:size': {}}}
    manager: someone
    operation: Update
    time: '2026-12-25T09:14:46Z'
  name: long-name-name-name-name-name-name-name-name-name-name-name-name-name
  namespace: home
spec:
  size: 1
status:
  byPod:
  - errors:
    - message: too long
      type: Length
    id: replica-0
    observedGeneration: 1
    operations:
    - serve
    - status
    ruleUID: ${long}
---
apiVersion: format.test/v1
kind: Rule
metadata:
  managedFields:
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:status': {.: {}, 'f:byPod': {}}}
    manager: kubekin/loading/load-status
    operation: Apply
    subresource: status
    time: '2026-12-25T09:14:49Z'
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:spec': {.: {}, 'f:size': {}}}
    manager: someone
    operation: Update
    time: '2026-12-25T09:14:46Z'
  name: short
  namespace: home
spec:
  size: 1
status:
  byPod:
  - id: replica-0
    observedGeneration: 1
    operations:
    - serve
    - status
    ruleUID: ${short}
---
apiVersion: format.test/v1
kind: RulePodStatus
metadata:
  annotations:
    status.kubekin.dev/name: long-name-name-name-name-name-name-name-name-name-name-name-name-name
    status.kubekin.dev/namespace: home
    status.kubekin.dev/pod: replica-0
  labels:
    status.kubekin.dev/name: long-name-name-name-name-name-name-name-name-name-na-b84ffc43d1
    status.kubekin.dev/namespace: home
    status.kubekin.dev/pod: replica-0
  managedFields:
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:metadata': {'f:annotations': {.: {}, 'f:status.kubekin.dev/name': {}, 'f:status.kubekin.dev/namespace': {},
          'f:status.kubekin.dev/pod': {}}, 'f:labels': {.: {}, 'f:status.kubekin.dev/name': {}, 'f:status.kubekin.dev/namespace': {},
          'f:status.kubekin.dev/pod': {}}}, 'f:status': {.: {}, 'f:errors': {}, 'f:id': {}, 'f:observedGeneration': {},
        'f:operations': {}, 'f:ruleUID': {}}}
    manager: kubekin/loading/load
    operation: Update
    time: '2026-12-25T09:14:49Z'
  name: replica--0-home-long--name--name--name--name--name--name--name--name--name--name--name--name--name
  namespace: home
status:
  errors:
  - message: too long
    type: Length
  id: replica-0
  observedGeneration: 1
  operations:
  - serve
  - status
  ruleUID: ${long}
---
apiVersion: format.test/v1
kind: RulePodStatus
metadata:
  annotations:
    status.kubekin.dev/name: short
    status.kubekin.dev/namespace: home
    status.kubekin.dev/pod: replica-0
  labels:
    status.kubekin.dev/name: short
    status.kubekin.dev/namespace: home
    status.kubekin.dev/pod: replica-0
  managedFields:
  - apiVersion: format.test/v1
    fieldsType: FieldsV1
    fieldsV1: {'f:metadata': {'f:annotations': {.: {}, 'f:status.kubekin.dev/name': {}, 'f:status.kubekin.dev/namespace': {},
          'f:status.kubekin.dev/pod': {}}, 'f:labels': {.: {}, 'f:status.kubekin.dev/name': {}, 'f:status.kubekin.dev/namespace': {},
          'f:status.kubekin.dev/pod': {}}}, 'f:status': {.: {}, 'f:id': {}, 'f:observedGeneration': {},
        'f:operations': {}, 'f:ruleUID': {}}}
    manager: kubekin/loading/load
    operation: Update
    time: '2026-12-25T09:14:49Z'
  name: replica--0-home-short
  namespace: home
status:
  id: replica-0
  observedGeneration: 1
  operations:
  - serve
  - status
  ruleUID: ${short}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: of-a-partition
  namespace: away
  labels:
    app.kubernetes.io/managed-by: limited
    kubekin.dev/controller: limited.a-name-that-goes-on-and-on-and-on-and-on-and-2631e455c9
    kubekin.dev/owner: ${second}
  annotations:
    kubekin.dev/digest: v1:e73ea6b7d78b07ec269f1e1d5bf0bd6a
    kubekin.dev/owner: '{"apiVersion":"format.test/v1","kind":"Widget","namespace":"home","name":"second"}'
    kubekin.dev/partition: '!retired,shard=one;tier in (bronze,gold);metadata.name=second'
    kubekin.dev/self: away/of-a-partition
  managedFields:
  - manager: kubekin/limited/a-name-that-goes-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-5a5bb6624a
    operation: Apply
    apiVersion: v1
    time: '2026-12-25T09:14:48Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:data': {'f:a': {}, 'f:z': {}}, 'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {},
          'f:kubekin.dev/owner': {}, 'f:kubekin.dev/partition': {}, 'f:kubekin.dev/self': {}}, 'f:labels': {
          'f:app.kubernetes.io/managed-by': {}, 'f:kubekin.dev/controller': {}, 'f:kubekin.dev/owner': {}}}}
data:
  a: ''
  z: ünï <&>
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shared-by-labels
  namespace: away
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.make
    kubekin.dev/owner: ${first}
  annotations:
    kubekin.dev/digest: v1:57553acb94bfc2e697ac9677e382f2c9
    kubekin.dev/owner: '{"apiVersion":"format.test/v1","kind":"Widget","namespace":"home","name":"first"}'
    kubekin.dev/self: away/shared-by-labels
    kubekin.dev/shared: labels
  managedFields:
  - manager: kubekin/whole/make
    operation: Apply
    apiVersion: v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:data': {'f:a': {}, 'f:z': {}}, 'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {},
          'f:kubekin.dev/owner': {}, 'f:kubekin.dev/self': {}, 'f:kubekin.dev/shared': {}}, 'f:labels': {
          'f:app.kubernetes.io/managed-by': {}, 'f:kubekin.dev/controller': {}, 'f:kubekin.dev/owner': {}}}}
data:
  a: ''
  z: ünï <&>
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: unreferenced
  namespace: away
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.make
    kubekin.dev/owner: ${leaving}
  annotations:
    kubekin.dev/digest: v1:6edb5fd32cafdb0eb7c2082c7a7f6de6
    kubekin.dev/owner: '{"apiVersion":"format.test/v1","kind":"Widget","namespace":"home","name":"leaving"}'
    kubekin.dev/self: away/unreferenced
  managedFields:
  - manager: kubekin/whole/make
    operation: Apply
    apiVersion: v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:data': {'f:a': {}, 'f:z': {}}, 'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {},
          'f:kubekin.dev/owner': {}, 'f:kubekin.dev/self': {}}, 'f:labels': {'f:app.kubernetes.io/managed-by': {},
          'f:kubekin.dev/controller': {}, 'f:kubekin.dev/owner': {}}}}
data:
  a: ''
  z: ünï <&>
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: of-a-cluster-scoped-subject
  namespace: home
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.spread
    kubekin.dev/owner: ${world}
  annotations:
    kubekin.dev/digest: v1:5ece7d60e685a105741ca99bcfab0152
    kubekin.dev/owner: '{"apiVersion":"format.test/v1","kind":"World","name":"world"}'
    kubekin.dev/self: home/of-a-cluster-scoped-subject
  ownerReferences:
  - apiVersion: format.test/v1
    kind: World
    name: world
    uid: ${world}
    controller: true
    blockOwnerDeletion: true
  managedFields:
  - manager: kubekin/whole/spread
    operation: Apply
    apiVersion: v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:data': {'f:a': {}, 'f:z': {}}, 'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {},
          'f:kubekin.dev/owner': {}, 'f:kubekin.dev/self': {}}, 'f:labels': {'f:app.kubernetes.io/managed-by': {},
          'f:kubekin.dev/controller': {}, 'f:kubekin.dev/owner': {}}, 'f:ownerReferences': {'k:{"uid":"${world}"}': {}}}}
data:
  a: ''
  z: ünï <&>
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: of-an-index-key
  namespace: home
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.team
    kubekin.dev/owner: 681f5803d5590779f7c0b812279e07cf
  annotations:
    kubekin.dev/digest: v1:6fe8c5c7047a5a8f05f67ad1916156a9
    kubekin.dev/owner: '{"key":"équipe/rouge"}'
    kubekin.dev/self: home/of-an-index-key
  managedFields:
  - manager: kubekin/whole/team
    operation: Apply
    apiVersion: v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:data': {'f:a': {}, 'f:z': {}}, 'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {},
          'f:kubekin.dev/owner': {}, 'f:kubekin.dev/self': {}}, 'f:labels': {'f:app.kubernetes.io/managed-by': {},
          'f:kubekin.dev/controller': {}, 'f:kubekin.dev/owner': {}}}}
data:
  a: ''
  z: ünï <&>
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: of-the-whole-cluster
  namespace: home
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.summary
    kubekin.dev/owner: e3b0c44298fc1c149afbf4c8996fb924
  annotations:
    kubekin.dev/digest: v1:a3c63b977952d52b5b59a1fb78618931
    kubekin.dev/owner: '{"key":""}'
    kubekin.dev/self: home/of-the-whole-cluster
  managedFields:
  - manager: kubekin/whole/summary
    operation: Apply
    apiVersion: v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:data': {'f:a': {}, 'f:z': {}}, 'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {},
          'f:kubekin.dev/owner': {}, 'f:kubekin.dev/self': {}}, 'f:labels': {'f:app.kubernetes.io/managed-by': {},
          'f:kubekin.dev/controller': {}, 'f:kubekin.dev/owner': {}}}}
data:
  a: ''
  z: ünï <&>
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: outliving
  namespace: home
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.make
    kubekin.dev/owner: ${leaving}
  annotations:
    kubekin.dev/digest: v1:ad0213f4515e85a6846803aec000bff4
    kubekin.dev/outlive: 'true'
    kubekin.dev/owner: '{"apiVersion":"format.test/v1","kind":"Widget","namespace":"home","name":"leaving"}'
    kubekin.dev/self: home/outliving
  managedFields:
  - manager: kubekin/whole/make
    operation: Apply
    apiVersion: v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:data': {'f:a': {}, 'f:z': {}}, 'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {},
          'f:kubekin.dev/outlive': {}, 'f:kubekin.dev/owner': {}, 'f:kubekin.dev/self': {}}, 'f:labels': {
          'f:app.kubernetes.io/managed-by': {}, 'f:kubekin.dev/controller': {}, 'f:kubekin.dev/owner': {}}}}
data:
  a: ''
  z: ünï <&>
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shared-by-references
  namespace: home
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.make
    kubekin.dev/owner: ${first}
  annotations:
    kubekin.dev/digest: v1:bd46811aad1f1535c8df6a58056a9f23
    kubekin.dev/owner: '{"apiVersion":"format.test/v1","kind":"Widget","namespace":"home","name":"first"}'
    kubekin.dev/self: home/shared-by-references
    kubekin.dev/shared: references
  ownerReferences:
  - apiVersion: format.test/v1
    kind: Widget
    name: first
    uid: ${first}
    blockOwnerDeletion: true
  - apiVersion: format.test/v1
    kind: Widget
    name: second
    uid: ${second}
    blockOwnerDeletion: true
  managedFields:
  - manager: kubekin/whole/make
    operation: Apply
    apiVersion: v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:data': {'f:a': {}, 'f:z': {}}, 'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {},
          'f:kubekin.dev/owner': {}, 'f:kubekin.dev/self': {}, 'f:kubekin.dev/shared': {}}, 'f:labels': {
          'f:app.kubernetes.io/managed-by': {}, 'f:kubekin.dev/controller': {}, 'f:kubekin.dev/owner': {}},
        'f:ownerReferences': {'k:{"uid":"${second}"}': {}, 'k:{"uid":"${first}"}': {}}}}
data:
  a: ''
  z: ünï <&>
---
apiVersion: v1
kind: Secret
metadata:
  name: secret
  namespace: home
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.make
    kubekin.dev/owner: ${first}
  annotations:
    kubekin.dev/owner: '{"apiVersion":"format.test/v1","kind":"Widget","namespace":"home","name":"first"}'
    kubekin.dev/self: home/secret
  ownerReferences:
  - apiVersion: format.test/v1
    kind: Widget
    name: first
    uid: ${first}
    controller: true
    blockOwnerDeletion: true
  managedFields:
  - manager: kubekin/whole/make
    operation: Apply
    apiVersion: v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:data': {'f:key': {}}, 'f:metadata': {'f:annotations': {'f:kubekin.dev/owner': {},
          'f:kubekin.dev/self': {}}, 'f:labels': {'f:app.kubernetes.io/managed-by': {}, 'f:kubekin.dev/controller': {},
          'f:kubekin.dev/owner': {}}, 'f:ownerReferences': {'k:{"uid":"${first}"}': {}}}}
data:
  key: bm90IGEgc2VjcmV0
type: Opaque
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: referenced
  namespace: home
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.make
    kubekin.dev/owner: ${first}
  annotations:
    kubekin.dev/digest: v1:ad6077bafb9a65959f4aeca530438df1
    kubekin.dev/owner: '{"apiVersion":"format.test/v1","kind":"Widget","namespace":"home","name":"first"}'
    kubekin.dev/self: home/referenced
  ownerReferences:
  - apiVersion: format.test/v1
    kind: Widget
    name: first
    uid: ${first}
    controller: true
    blockOwnerDeletion: true
  managedFields:
  - manager: kubekin/whole/make
    operation: Apply
    apiVersion: apps/v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {}, 'f:kubekin.dev/owner': {},
          'f:kubekin.dev/self': {}}, 'f:labels': {'f:app.kubernetes.io/managed-by': {}, 'f:kubekin.dev/controller': {},
          'f:kubekin.dev/owner': {}}, 'f:ownerReferences': {'k:{"uid":"${first}"}': {}}}, 'f:spec': {
        'f:replicas': {}, 'f:selector': {}, 'f:template': {'f:metadata': {'f:labels': {'f:app': {}}},
          'f:spec': {'f:containers': {'k:{"name":"main"}': {.: {}, 'f:image': {}, 'f:name': {}}}}}}}
spec: {replicas: 0, selector: {matchLabels: {app: referenced}}, template: {metadata: {labels: {app: referenced}},
    spec: {containers: [{name: main, image: image, resources: {}, terminationMessagePath: /dev/termination-log,
          terminationMessagePolicy: File, imagePullPolicy: Always}], restartPolicy: Always, terminationGracePeriodSeconds: 30,
      dnsPolicy: ClusterFirst, securityContext: {}, schedulerName: default-scheduler}}, strategy: {
    type: RollingUpdate, rollingUpdate: {maxUnavailable: 25%, maxSurge: 25%}}, revisionHistoryLimit: 10,
  progressDeadlineSeconds: 600}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-scoped
  labels:
    app.kubernetes.io/managed-by: whole
    kubekin.dev/controller: whole.make
    kubekin.dev/owner: ${first}
  annotations:
    kubekin.dev/digest: v1:8847d0d50982b89989d9970fbe740c4a
    kubekin.dev/owner: '{"apiVersion":"format.test/v1","kind":"Widget","namespace":"home","name":"first"}'
    kubekin.dev/self: cluster-scoped
  managedFields:
  - manager: kubekin/whole/make
    operation: Apply
    apiVersion: rbac.authorization.k8s.io/v1
    time: '2026-12-25T09:14:47Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:metadata': {'f:annotations': {'f:kubekin.dev/digest': {}, 'f:kubekin.dev/owner': {},
          'f:kubekin.dev/self': {}}, 'f:labels': {'f:app.kubernetes.io/managed-by': {}, 'f:kubekin.dev/controller': {},
          'f:kubekin.dev/owner': {}}}}
rules: null
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: limited.sync.6d0c4bf125
  namespace: home
  managedFields:
  - manager: kubekin
    operation: Update
    apiVersion: coordination.k8s.io/v1
    time: '2026-12-25T09:14:49Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:spec': {'f:acquireTime': {}, 'f:holderIdentity': {}, 'f:leaseDurationSeconds': {},
        'f:leaseTransitions': {}, 'f:renewTime': {}}}
spec:
  holderIdentity: replica-1_5f0c7a52-3b1e-4d6a-9c88-2e41b7d09a13
  leaseDurationSeconds: 600
  acquireTime: '2026-12-25T09:14:48.615432Z'
  renewTime: '2026-12-25T09:14:49.441039Z'
  leaseTransitions: 0
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: loading.status
  namespace: home
  managedFields:
  - manager: kubekin
    operation: Update
    apiVersion: coordination.k8s.io/v1
    time: '2026-12-25T09:14:49Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:spec': {'f:acquireTime': {}, 'f:holderIdentity': {}, 'f:leaseDurationSeconds': {},
        'f:leaseTransitions': {}, 'f:renewTime': {}}}
spec:
  holderIdentity: ''
  leaseDurationSeconds: 600
  acquireTime: '2026-12-25T09:14:49.682938Z'
  renewTime: '2026-12-25T09:14:49.682938Z'
  leaseTransitions: 0
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: whole
  namespace: home
  managedFields:
  - manager: kubekin
    operation: Update
    apiVersion: coordination.k8s.io/v1
    time: '2026-12-25T09:14:48Z'
    fieldsType: FieldsV1
    fieldsV1: {'f:spec': {'f:acquireTime': {}, 'f:holderIdentity': {}, 'f:leaseDurationSeconds': {},
        'f:leaseTransitions': {}, 'f:renewTime': {}}}
spec:
  holderIdentity: replica-1_5f0c7a52-3b1e-4d6a-9c88-2e41b7d09a13
  leaseDurationSeconds: 600
  acquireTime: '2026-12-25T09:14:46.927034Z'
  renewTime: '2026-12-25T09:14:48.408317Z'
  leaseTransitions: 0

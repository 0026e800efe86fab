apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  clusterIP: 10.0.0.80
  ports: [{port: 80}]
---
apiVersion: example.com/v1
kind: Site
metadata: {name: shop}
spec:
  service: web
  namespaces: [eu, us]
---
apiVersion: example.com/v1
kind: Site
metadata: {name: blog}
spec:
  service: wordpress
  namespaces: [eu]
---
apiVersion: v1
kind: Namespace
metadata: {name: eu}
---
apiVersion: v1
kind: Namespace
metadata: {name: us}

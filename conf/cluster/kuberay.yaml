# The paper's run as a RayJob, for KubeRay 1.6 or later. Ray's autoscaler accepts its cluster,
# which has not been launched.
#
# It needs:
# - the image of ./Dockerfile, in place of REGISTRY/scnet:0.1.0;
# - a volume claim `scnet-project` that holds `scnet init --preset coco`, with ImageNet in
#   data/imagenet, `cluster.storage: s3://...`, `cluster.workers: 4` and `timing.node: GPU`. Only
#   the head mounts it;
# - a secret `scnet` with MLFLOW_TRACKING_URI and the bucket's AWS_* variables.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: scnet-paper
spec:
  entrypoint: sh -c 'cd /project && scnet init . && dvc repro && dvc push'
  backoffLimit: 3  # a new cluster goes on from the checkpoints in the storage
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          containers:
            - name: head
              image: REGISTRY/scnet:0.1.0
              envFrom:
                - secretRef: {name: scnet}
              resources:
                limits: {cpu: "8", memory: 32Gi}
              volumeMounts:
                - {name: project, mountPath: /project}
          volumes:
            - name: project
              persistentVolumeClaim: {claimName: scnet-project}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: REGISTRY/scnet:0.1.0
                envFrom:
                  - secretRef: {name: scnet}
                env:
                  - {name: XDG_CACHE_HOME, value: /cache}
                resources:
                  limits: {cpu: "32", memory: 128Gi, nvidia.com/gpu: "2"}
                volumeMounts:
                  - {name: cache, mountPath: /cache}
            volumes:
              - name: cache  # this node's copy of the shards
                emptyDir: {sizeLimit: 250Gi}

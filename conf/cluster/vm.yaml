# A cluster of AWS machines for the paper's run. It passes Ray's own checks, and has not been launched.
#
# Replace the image with that of ./Dockerfile, AMI with a machine image that has Docker, NVIDIA's
# container toolkit and driver 580 or later, and PROFILE with an instance profile that may use the
# bucket and, for the head, EC2 and iam:PassRole.
#
# In a project made by `scnet init --preset coco`, set `cluster.storage: s3://...`,
# `cluster.workers: 8` and `timing.node: GPU`, and in conf/data/imagenet.yaml `path: /data/imagenet`.
# MLFLOW_TRACKING_URI must name a server that both your machine and the head reach. Then:
#   ray up conf/cluster/vm.yaml
#   ray rsync-up conf/cluster/vm.yaml YOUR_IMAGENET/ /data/imagenet/    # the head downloads COCO
#   ray dashboard conf/cluster/vm.yaml &    # a tunnel, so the dashboard stays on loopback
#   scnet submit --address http://127.0.0.1:8265
cluster_name: scnet
max_workers: 2
provider: {type: aws, region: us-west-2}
auth: {ssh_user: ubuntu}
auth_mode: token  # `ray up` copies your ~/.ray/auth_token to the nodes

docker:
  image: REGISTRY/scnet:0.1.0
  container_name: scnet
  run_options: [--ulimit nofile=65536:65536]
  worker_run_options: [--gpus all]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: AMI
      IamInstanceProfile: {Name: PROFILE}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 1000}}  # rsync-up leaves two copies
  gpu:
    min_workers: 2
    max_workers: 2
    resources: {}
    node_config:
      InstanceType: g5.12xlarge
      ImageId: AMI
      IamInstanceProfile: {Name: PROFILE}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 400}}

setup_commands: []
head_setup_commands: []
# The launcher exports OMP_NUM_THREADS=1, which would leave each GPU one process to load its images.
head_start_ray_commands:
  - ray stop
  - unset OMP_NUM_THREADS; ray start --head --port 6379 --num-cpus 0 --autoscaling-config ~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - unset OMP_NUM_THREADS; ray start --address $RAY_HEAD_IP:6379

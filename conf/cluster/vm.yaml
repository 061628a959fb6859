# A cluster of AWS machines for the paper's run. We have not run this file.
#
# Replace the image with that of ./Dockerfile, AMI with a machine image that has Docker and NVIDIA's
# driver, and PROFILE with an instance profile that may use the bucket and, for the head, EC2. Then:
#   ray get-auth-token --generate
#   ray up conf/cluster/vm.yaml
#   ray dashboard conf/cluster/vm.yaml &    # a tunnel, so the dashboard stays on loopback
#   scnet submit --address http://127.0.0.1:8265
cluster_name: scnet
max_workers: 2
provider: {type: aws, region: us-west-2}
auth: {ssh_user: ubuntu}

docker:
  image: REGISTRY/scnet:0.1.0
  container_name: scnet
  run_options: [--ulimit nofile=65536:65536]

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: AMI
      IamInstanceProfile: {Name: PROFILE}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 800}}
  gpu:
    min_workers: 2  # a run takes the nodes that are there, so they are not left to the autoscaler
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
head_start_ray_commands:
  - ray stop
  - ray start --head --port 6379 --autoscaling-config ~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address $RAY_HEAD_IP:6379

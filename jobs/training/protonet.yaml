# DCS's ProtoNet, from the output of baseline.yaml, on the schedule of the DeepBDC codebase.
#   rayfsl metatrain --config jobs/training/protonet.yaml --data-root DATA --out OUT --backbone PRETRAINED
job: metatrain
data: mini-imagenet@train:mini-imagenet
validation: mini-imagenet@val:mini-imagenet
method: protonet
from_scratch: false
metric: euclidean
ways: 5
shots: 5
queries: 16
epochs: 100
episodes: 600
patience: 0
optimiser: nesterov
learning_rate: 1e-4
weight_decay: 5e-4
schedule: {shape: steps, decay_at: [0.4, 0.8], warmup: 0}

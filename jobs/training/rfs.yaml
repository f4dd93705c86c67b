# DCS's RFS: the Baseline's schedule, then three rounds of self-distillation.
#   rayfsl pretrain --config jobs/training/rfs.yaml --data-root DATA --out OUT
job: pretrain
data: mini-imagenet@train:mini-imagenet
method: rfs
backbone: resnet12
image_size: 84
epochs: 170
distillation_rounds: 3

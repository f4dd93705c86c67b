# DCS's Baseline: 170 epochs of SGD at 0.05, which falls tenfold at 100 and 150.
#   rayfsl pretrain --config jobs/training/baseline.yaml --data-root DATA --out OUT
job: pretrain
data: mini-imagenet@train:mini-imagenet
method: baseline
backbone: resnet12
image_size: 84
epochs: 170

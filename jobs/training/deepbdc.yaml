# DCS's DeepBDC: RFS's recipe on 8,256 distance covariances.
#   rayfsl pretrain --config jobs/training/deepbdc.yaml --data-root DATA --out OUT
job: pretrain
data: mini-imagenet@train:mini-imagenet
method: deepbdc
backbone: resnet12
image_size: 84
epochs: 170
distillation_rounds: 3
bdc_width: 128

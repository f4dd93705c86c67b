# FRN's first stage: 350 epochs of SGD at 0.1, which falls tenfold at 200 and 300.
#   rayfsl pretrain --config jobs/training/frn_pretraining.yaml --data-root DATA --out OUT
job: pretrain
data: mini-imagenet@train:mini-imagenet
method: frn
backbone: resnet12.frn
image_size: 84
epochs: 350

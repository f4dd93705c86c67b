# FRN's episodic stage, from the output of frn_pretraining.yaml.
#   rayfsl metatrain --config jobs/training/frn.yaml --data-root DATA --out OUT --backbone PRETRAINED
job: metatrain
data: mini-imagenet@train:mini-imagenet
validation: mini-imagenet@val:mini-imagenet
method: frn
from_scratch: false
ways: 20
shots: 5
epochs: 150
episodes: 96  # as many images as mini-ImageNet's base classes have
patience: 0

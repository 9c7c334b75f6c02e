# Neumann and Vu's attentive CNN on log-mel frames, from random weights. It needs no download.
model:
  encoder:
    class_path: ssl_ser.encoders.spectrogram.AttentiveCNN
    init_args: {checkpoint: null}  # no autoencoder
  layer_pooling:
    class_path: ssl_ser.models.layer_pooling.JoinedLayers
    init_args: {dropout: 0.5}
  trim_silence: true
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
      init_args: {label_smoothing: 0.1}
  optimisation: {encoder_lr: 1.0e-3, head_lr: 3.0e-3}
data:
  batch_seconds: 60
checkpoints:
  select: last  # a few validation speakers pick an epoch mostly by chance
trainer:
  max_epochs: 20

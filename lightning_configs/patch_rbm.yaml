# Huang, Xue and Mao (2015): a sparse restricted Boltzmann machine on whitened spectrogram patches, then a linear SVM.
# Add a second layer with --model.encoder.layers 2.
model:
  encoder:
    class_path: ssl_ser.encoders.engineered.Patches
    init_args:
      learner: ssl_ser.encoders.engineered.SparseRbm
      size: 17
      units: 600
  trim_silence: true
  time_pooling: ssl_ser.models.time_pooling.MeanAndDeviation
  layer_pooling: ssl_ser.models.layer_pooling.FittedFeatures
  objectives:
    emotion:
      class_path: ssl_ser.objectives.LinearSvm
      init_args: {penalty: 0.3}

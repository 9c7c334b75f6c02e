# eGeMAPS (Eyben et al., 2016), then a linear SVM. It needs `pip install opensmile`, whose licence rules out commercial
# products.
model:
  encoder:
    class_path: ssl_ser.encoders.engineered.Egemaps
  trim_silence: true
  layer_pooling: ssl_ser.models.layer_pooling.FittedFeatures
  objectives:
    emotion:
      class_path: ssl_ser.objectives.LinearSvm
      init_args: {penalty: 1.0}

# Where each data set comes from. Hashes are SHA-256, of the decompressed files.
fashion_mnist:
  credit: Fashion-MNIST, by Han Xiao, Kashif Rasul and Roland Vollgraf (Zalando Research, 2017)
  licence: MIT
  home: https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion
  debian_package: dataset-fashion-mnist
  installed_at: /usr/share/datasets/fashion-mnist
  files:
    train-images-idx3-ubyte: c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888
    train-labels-idx1-ubyte: bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9
    t10k-images-idx3-ubyte: 5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b
    t10k-labels-idx1-ubyte: 0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34

# Ships inside scikit-learn, so there is nothing to fetch.
digits:
  credit: Optical Recognition of Handwritten Digits, by E. Alpaydin and C. Kaynak (UCI, 1998)
  licence: CC BY 4.0

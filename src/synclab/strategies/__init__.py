"""The engines that decide when workers meet, as mixins for either Lightning namespace's DDPStrategy."""

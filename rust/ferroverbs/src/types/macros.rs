/// Declares an enum whose values cross a C or JNI boundary as numbers.
///
/// Each variant's documentation doubles as its `Display` text, so the two cannot drift apart.
macro_rules! c_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[doc = $doc:literal])+ $variant:ident = $code:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum $name {
            $($(#[doc = $doc])+ $variant = $code,)+
        }

        impl $name {
            /// Every variant, for the JNI crate.
            #[doc(hidden)]
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The number that stands for this variant.
            pub const fn code(self) -> u32 {
                self as u32
            }

            /// The variant that `code` stands for.
            pub const fn from_code(code: u32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let text = match self {
                    $(Self::$variant => concat!($($doc),+),)+
                };
                f.write_str(text.trim().trim_end_matches('.'))
            }
        }
    };
}

/// Has `Debug` show a type's name, and what these methods return.
macro_rules! debug_by {
    ($name:ident $(: $($method:ident),+)?) => {
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))$($(.field(stringify!($method), &self.$method()))+)?.finish_non_exhaustive()
            }
        }
    };
}

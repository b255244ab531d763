//! Detects the instruction sets that this CPU has, and runs a kernel with one of them.

use crate::simd::Simd;

/// An instruction set that the kernels are compiled for, and that this CPU has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Isa(Kind);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(crate::simd::Avx512<true>),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(crate::simd::Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(crate::simd::Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    Avx2(crate::simd::Avx2<false>),
    #[cfg(target_arch = "aarch64")]
    Neon(crate::simd::Neon),
}

/// Work that can be done with any instruction set.
pub(crate) trait Kernel {
    fn run<S: Simd>(self, simd: S);
}

impl Isa {
    /// Returns the instruction sets that this CPU has, fastest first.
    pub fn available() -> Vec<Self> {
        let kinds: &[Option<Kind>] = &[
            #[cfg(target_arch = "x86_64")]
            crate::simd::Avx512::detect().map(Kind::Avx512Vnni),
            #[cfg(target_arch = "x86_64")]
            crate::simd::Avx2::detect().map(Kind::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            crate::simd::Avx512::detect().map(Kind::Avx512),
            #[cfg(target_arch = "x86_64")]
            crate::simd::Avx2::detect().map(Kind::Avx2),
            #[cfg(target_arch = "aarch64")]
            crate::simd::Neon::detect().map(Kind::Neon),
        ];
        kinds.iter().copied().flatten().map(Self).collect()
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Vnni(_) => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::AvxVnni(_) => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::Neon(_) => "neon-dotprod",
        }
    }

    /// Returns the number of 32-bit lanes in a vector.
    pub(crate) fn lanes(self) -> usize {
        struct Lanes<'a>(&'a mut usize);
        impl Kernel for Lanes<'_> {
            fn run<S: Simd>(self, _: S) {
                *self.0 = S::LANES;
            }
        }
        let mut lanes = 0;
        self.run(Lanes(&mut lanes));
        lanes
    }

    pub(crate) fn run(self, kernel: impl Kernel) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Vnni(simd) => kernel.run(simd),
            #[cfg(target_arch = "x86_64")]
            Kind::AvxVnni(simd) => kernel.run(simd),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512(simd) => kernel.run(simd),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2(simd) => kernel.run(simd),
            #[cfg(target_arch = "aarch64")]
            Kind::Neon(simd) => kernel.run(simd),
        }
    }
}

impl std::fmt::Display for Isa {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.name())
    }
}
